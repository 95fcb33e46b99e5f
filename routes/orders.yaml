routes:
  # JSON in, a legacy JSON API behind it. If that API fails, the ERP answers over SOAP in the same shape.
  - id: order_query
    description: Look up an order's status and tracking by its order number.
    match:
      intents: [order_status]
      keywords: [订单, order status]
      examples: [where is my order SO123, has my order shipped, 查一下订单发货了没]
    effect: read
    budget_ms: 3000
    params:
      required: [order_id]
      properties:
        order_id: {type: string, pattern: "^SO\\d+$", description: The order number}
        detail: {type: string, enum: [brief, full], default: brief}
    question: Which order? Its number starts with SO.
    target: order_service
    request:
      method: POST
      path: /internal/api/order/detail
      body: {order_no: "{order_id}", level: "{detail}", source: agent}
    response:
      ok: "hasError == `false`"
      error: message
      data: "{status: order_info.status, trace: order_info.trace_list, phone: order_info.phone}"
    mask: [phone]
    reply: "Order {order_id} is {status}."
    fallback:
      - target: erp
        request: {operation: GetOrder, body: {OrderId: "{order_id}"}}
        response: {data: "{status: Status, trace: Event, phone: Phone}"}

  # The carrier hangs. Its backup starts when half the budget is gone, and the first success wins.
  - id: track_parcel
    description: Find where a parcel is by its tracking number.
    match:
      path: /parcels/{tracking_no}
      methods: [GET]
      keywords: [parcel, 快递]
    budget_ms: 800
    target: carrier
    fallback: [carrier_backup]
