# `reach demo` starts these systems on loopback and sets the variables.
targets:
  order_service:
    address: "${ORDER_SERVICE_URL:-http://127.0.0.1:9001}"
    timeout_ms: 1500
    auth: {bearer: "${ORDER_TOKEN:-demo-order-token}"}

  erp:
    protocol: soap
    wsdl: erp.wsdl
    address: "${ERP_URL:-http://127.0.0.1:9002/erp}"
    timeout_ms: 1500
    expose: ["*"] # the tools erp_GetOrder and erp_Refund
    reads: ["Get*"] # the others are writes
    overrides:
      "*": {mask: [phone]}

  carrier:
    address: "${CARRIER_URL:-http://127.0.0.1:9003}"

  carrier_backup:
    address: "${CARRIER_BACKUP_URL:-http://127.0.0.1:9004}"
