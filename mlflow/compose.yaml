# MLflow on PostgreSQL, with logins. In this folder:
#   POSTGRES_PASSWORD=... MLFLOW_AUTH_ADMIN_PASSWORD=... docker compose up --detach
# For other machines, add MLFLOW_PUBLISH=0.0.0.0 and MLFLOW_SERVER_ALLOWED_HOSTS=NAME:5000.
name: elm-sweeps-mlflow

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_DB: mlflow
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 2s
      retries: 30
    volumes:
      - database:/var/lib/postgresql/data

  server:
    build: .
    restart: unless-stopped
    depends_on:
      database:
        condition: service_healthy
    environment:
      PGHOST: database
      PGDATABASE: mlflow
      PGUSER: mlflow
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
      MLFLOW_DATA: /data
      MLFLOW_HOST: 0.0.0.0 # Inside the container. `ports` decides who can reach it.
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_AUTH_ADMIN_PASSWORD:?choose a password for the user admin}
      MLFLOW_SERVER_ALLOWED_HOSTS: ${MLFLOW_SERVER_ALLOWED_HOSTS:-127.0.0.1:5000,localhost:5000}
    ports:
      - ${MLFLOW_PUBLISH:-127.0.0.1}:5000:5000
    volumes:
      - data:/data

volumes:
  database:
  data:
