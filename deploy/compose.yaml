# Skerry on one Docker host. Fill in .env (see .env.example), then: docker compose up --build --wait
name: skerry

x-locked-down: &locked-down
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}  # It rotates; the default does not.

x-settings: &settings
  SKERRY_DATABASE_URL: postgresql://skerry:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/skerry
  SKERRY_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  SKERRY_HOME: /var/lib/skerry
  SKERRY_ARTIFACTS: /artifacts
  SKERRY_LOG_FORMAT: json

x-scheduler-settings: &scheduler-settings
  SKERRY_MEDIA_ROOTS: /media
  SKERRY_ALLOWED_HOSTS: ${SKERRY_ALLOWED_HOSTS:-}
  SKERRY_WEBHOOK_SECRET: ${SKERRY_WEBHOOK_SECRET:-}

x-check-timing: &check-timing
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 60s

x-heartbeat: &heartbeat
  <<: *check-timing
  test: [CMD-SHELL, 'find "$$SKERRY_HEARTBEAT_FILE" -mmin -1 | grep -q .']

x-skerry: &skerry
  <<: *locked-down
  image: skerry:local
  pull_policy: never  # The service `migrate` builds it.
  volumes:
    - /var/lib/skerry  # Unnamed, so each container has its own.
    - /tmp  # On disk, since a fetched video may not fit in memory.
    - artifacts:/artifacts
    - type: bind
      source: ${MEDIA_FOLDER:?set it in .env}
      target: /media
      read_only: true
      bind: {create_host_path: false}
  stop_grace_period: 30s
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *skerry
  environment:
    <<: *settings
    SKERRY_HEARTBEAT_FILE: /tmp/heartbeat
  healthcheck: *heartbeat
  stop_grace_period: 660s  # A chunk takes about a second, but one item may take 600.

services:
  postgres:
    <<: *locked-down
    image: postgres:17-bookworm
    user: postgres
    environment:
      POSTGRES_USER: skerry
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    shm_size: 256m
    stop_grace_period: 60s
    healthcheck:
      <<: *check-timing
      # Over TCP, since the image's first start answers on the socket before it is ready.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, skerry]

  redis:
    <<: *locked-down
    image: redis:7.2-bookworm
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    # On stdin, since the host's users can read a command line. Nothing is saved: SQL is the truth.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        bind 0.0.0.0
        port 6379
        requirepass $$REDISCLI_AUTH
        save ""
        END
    healthcheck:
      <<: *check-timing
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]

  migrate:
    <<: *skerry
    build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
    command: [skerry, db, upgrade]
    environment: *settings
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *skerry
    command: [skerry, api, --host, 0.0.0.0, --port, "8750"]
    environment:
      <<: [*settings, *scheduler-settings]
      SKERRY_TOKEN: ${SKERRY_TOKEN:?set it in .env}
      # For commands such as `docker compose exec api skerry doctor`.
      SKERRY_URL: http://127.0.0.1:8750
      SKERRY_FLOWER_URL: http://flower:5555
    ports: ["127.0.0.1:8750:8750"]
    healthcheck:
      <<: *check-timing
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client; api = http.client.HTTPConnection("127.0.0.1:8750");
          api.request("GET", "/readyz"); exit(api.getresponse().status != 200)

  beat:
    <<: *skerry
    command: [skerry, beat]
    environment:
      <<: [*settings, *scheduler-settings]
      SKERRY_HEARTBEAT_FILE: /tmp/heartbeat
    healthcheck: *heartbeat

  worker:
    <<: *worker
    command: [skerry, worker, --device, cpu]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    image: skerry-gpu:local
    build: {context: .., dockerfile: deploy/Dockerfile, target: gpu}
    command: [skerry, worker, --device, "${GPU_DEVICE:-cuda:0}"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu, compute, utility, video]}]

  flower:
    <<: *skerry
    command: [skerry, flower, --host, 0.0.0.0, --port, "5555"]
    environment:
      SKERRY_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
      SKERRY_HOME: /var/lib/skerry
      SKERRY_LOG_FORMAT: json
      SKERRY_FLOWER_PASSWORD: ${SKERRY_FLOWER_PASSWORD:?set it in .env}
    volumes: [/var/lib/skerry, /tmp]
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      <<: *check-timing
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client; flower = http.client.HTTPConnection("127.0.0.1:5555");
          flower.request("GET", "/healthcheck"); exit(flower.getresponse().status != 200)

volumes:
  artifacts:
  database:
