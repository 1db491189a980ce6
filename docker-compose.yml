# See docs/deployment.md. The variables come from a .env file beside this one; none has a default.
x-app: &app
  build: .
  image: dermastudy
  volumes: ["files:/data"]
  environment:
    DATABASE_URL: "postgres://dermastudy:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/dermastudy"
    CELERY_BROKER_URL: "redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0"
    DERMASTUDY_URL: "${DERMASTUDY_URL:?set it in .env to the https address of the site}"

x-after-migration: &after-migration
  migrate: {condition: service_completed_successfully}
  redis: {condition: service_healthy}

services:
  migrate:
    <<: *app
    command: ["dermastudy", "migrate"]
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *app
    command: ["gunicorn", "dermastudy.wsgi", "--bind", "0.0.0.0:8000", "--workers", "3", "--threads", "8"]
    ports: ["127.0.0.1:8000:8000"]  # for the proxy that holds the certificate
    depends_on: *after-migration
    restart: unless-stopped
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=8)"]
      interval: 30s
      timeout: 10s

  worker:
    <<: *app
    command: ["dermastudy", "worker"]
    depends_on: *after-migration
    restart: unless-stopped
    init: true
    healthcheck:
      test: ["CMD", "dermastudy", "worker", "--check"]
      interval: 60s
      timeout: 20s

  postgres:
    image: postgres:17
    user: postgres
    volumes: ["database:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: dermastudy
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?set it in .env}"
    restart: unless-stopped
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "dermastudy"]
      interval: 5s
      retries: 12

  redis:  # needs no volume: jobs live in the database, and lost messages are sent again
    image: redis:7
    user: redis
    command: ["redis-server", "--save", "", "--requirepass", "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: "${REDIS_PASSWORD:?set it in .env}"
    restart: unless-stopped
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 5s
      retries: 12

volumes:
  database:
  files:
