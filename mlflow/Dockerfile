FROM python:3.11-slim
RUN pip install --no-cache-dir "mlflow[auth]==3.19.*" psycopg2-binary \
    && useradd --create-home mlflow \
    && install -d -o mlflow /data
COPY start.sh /usr/local/bin/
USER mlflow
CMD ["bash", "/usr/local/bin/start.sh"]
