#!/usr/bin/env bash
# A team's MLflow server: runs in PostgreSQL, artifacts served over the same port.
# Settings are environment variables, so that no password shows in a list of processes:
#
#   PGHOST, PGPORT, PGUSER, PGPASSWORD, PGDATABASE   the database, as for psql
#   MLFLOW_DATA       folder for artifacts and accounts (default: ./mlflow-data)
#   MLFLOW_HOST, MLFLOW_PORT, MLFLOW_WORKERS         default: 127.0.0.1, 5000, 2
#   MLFLOW_AUTH_ADMIN_PASSWORD    turns logins on; needed for any other host than loopback
#   MLFLOW_SERVER_ALLOWED_HOSTS   the names that clients use, such as tracking.example.org:5000
set -euo pipefail

fail() {
    echo "$*" >&2
    exit 2
}

host=${MLFLOW_HOST:-127.0.0.1}
data=${MLFLOW_DATA:-$PWD/mlflow-data}
options=()

[[ -n ${PGDATABASE:-} ]] ||
    fail "Set PGDATABASE, and PGHOST, PGUSER and PGPASSWORD as psql would need them."
if [[ -n ${MLFLOW_AUTH_ADMIN_PASSWORD:-} || -e $data/accounts.db ]]; then
    options+=(--app-name basic-auth)
elif [[ $host != 127.0.0.1 && $host != localhost && $host != ::1 ]]; then
    fail "Refusing to listen on $host without logins: set MLFLOW_AUTH_ADMIN_PASSWORD."
fi
mlflow=$(command -v mlflow) ||
    fail "No mlflow on PATH. Install this project with its postgres extra, and activate that environment."

umask 077
mkdir -p "$data/artifacts"
data=$(cd "$data" && pwd)

if ((${#options[@]})); then
    [[ -s $data/secret-key ]] || head -c 32 /dev/urandom | base64 >"$data/secret-key"
    MLFLOW_FLASK_SERVER_SECRET_KEY=$(<"$data/secret-key")
    export MLFLOW_FLASK_SERVER_SECRET_KEY MLFLOW_AUTH_CONFIG_PATH=$data/accounts.ini
    # Without the cache, each request hashes its password anew, which slows a sweep's logging.
    [[ -e $MLFLOW_AUTH_CONFIG_PATH ]] || cat >"$MLFLOW_AUTH_CONFIG_PATH" <<END
[mlflow]
default_permission = READ
admin_username = admin
database_uri = sqlite:///${data//%/%%}/accounts.db
auth_cache_ttl_seconds = 60
END
fi

export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=
export MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
# The short PATH keeps MLflow from the machine's Docker, where it would remove "orphaned" containers.
PATH=${mlflow%/*} exec "$mlflow" server \
    --backend-store-uri postgresql+psycopg2:// \
    --artifacts-destination "$data/artifacts" \
    --host "$host" --port "${MLFLOW_PORT:-5000}" --workers "${MLFLOW_WORKERS:-2}" \
    ${options[@]+"${options[@]}"}
