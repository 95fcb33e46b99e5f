admin:
  token: "${REACH_ADMIN_TOKEN}"
