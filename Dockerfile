FROM python:3.11-slim

ARG EXTRAS=server,parquet
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY . .
# That file pins the extras too. As a constraint, it installs nothing by itself.
RUN pip install --no-cache-dir -c requirements-dev.txt ".[${EXTRAS}]" \
    && useradd --create-home --uid 1000 dermastudy \
    && install -d -o dermastudy -m 700 /data

USER dermastudy
WORKDIR /data
ENV DERMASTUDY_HOME=/data PYTHONUNBUFFERED=1
VOLUME /data
EXPOSE 8000
CMD ["gunicorn", "dermastudy.wsgi", "--bind", "0.0.0.0:8000", "--workers", "3", "--threads", "8", "--limit-request-line", "0"]
