redis: "${REDIS_URL}"

admin:
  token: "${REACH_ADMIN_TOKEN}"

# The listener is open to the cluster, so each agent needs a key. One that is read from a file rotates without a restart.
agents:
  support:
    key: "${file:secrets/SUPPORT_KEY}"
