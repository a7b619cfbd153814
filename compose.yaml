# A trial on one machine, with sample data. docs/deploy.md says what to look at.
name: ebbtide-trial

x-ebbtide: &ebbtide
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The folder, not the file: an editor that replaces the file would leave a mounted one unchanged.
  volumes: ["./deploy/trial:/etc/ebbtide:ro"]
  environment:
    EBBTIDE_DATABASE_URL: postgresql://postgres:trial@postgres:5432/postgres
    EBBTIDE_BROKER_URL: redis://redis:6379/0
    EBBTIDE_POLICY: /etc/ebbtide/policy.toml

services:
  ebbtide:
    <<: *ebbtide
    ports: ["127.0.0.1:9712:9712"]
    restart: unless-stopped
    stop_grace_period: 15s
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}

  # Stands in for an agent that has been running for months.
  agent:
    <<: *ebbtide
    entrypoint: [python3, /etc/ebbtide/agent.py]
    init: true
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: trial
    healthcheck:
      # Over TCP, because the server that the image starts to initialise itself answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    command: [redis-server, --save, ""]

  prometheus:
    image: prom/prometheus:v2.53.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./helm/ebbtide/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
