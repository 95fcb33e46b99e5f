# The agent joins the gateway's network, as in a pod, so it calls 127.0.0.1:8080 and needs no key.
services:
  reach-proxy:
    build: .
    image: reach-proxy:0.1.0
    command: [serve, --listen, "127.0.0.1:8080", --admin-listen, "0.0.0.0:8081"]
    environment:
      - "REACH_ADMIN_TOKEN=${REACH_ADMIN_TOKEN:?choose a token for the console}"
      - ORDER_SERVICE_URL
      - ORDER_TOKEN
      - ERP_URL
    ports: ["127.0.0.1:8081:8081"]
    volumes:
      - ./k8s/sidecar/reach.yaml:/etc/reach/reach.yaml:ro
      - ./routes:/etc/reach/routes:ro
      - ./adapters:/etc/reach/adapters:ro
      - state:/var/lib/reach
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8081/ready')"]
      interval: 5s
      start_period: 30s

  agent:
    image: "${AGENT_IMAGE:-your-agent:1.0}"
    profiles: [agent]
    network_mode: service:reach-proxy
    environment:
      TOOLS_BASE_URL: http://127.0.0.1:8080
    depends_on:
      reach-proxy: {condition: service_healthy}

volumes:
  state:
