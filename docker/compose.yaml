# See docs/server.md. Every port is published on loopback only, and no secret has a default.
name: skillgraph

services:
  neo4j:
    image: neo4j:5.26.30-community
    restart: unless-stopped
    stop_grace_period: 1m
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?choose a password of 8 or more characters, with no slash}
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_client_allow__telemetry: "false"
      # Without this policy Browser loads analytics scripts, even with telemetry off.
      NEO4J_dbms_security_http__static__content__security__policy__header: >-
        default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; base-uri 'none';
        object-src 'none'; frame-ancestors 'none'; connect-src 'self' ws://127.0.0.1:7687 ws://localhost:7687
      NEO4J_dbms_security_allow__csv__import__from__file__urls: "false"
      NEO4J_db_checkpoint_interval_time: 10s
      NEO4J_server_memory_heap_max__size: 2g
      NEO4J_server_memory_pagecache_size: 512m
    volumes:
      - neo4j:/data
    healthcheck:
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/7474"]
      interval: 5s
      retries: 60

  skillgraph:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: [serve, --host, 0.0.0.0, --port, "8765"]
    restart: unless-stopped
    depends_on:
      neo4j:
        condition: service_healthy
    ports:
      - 127.0.0.1:8765:8765
    environment:
      NEO4J_URI: bolt://neo4j:7687
      NEO4J_PASSWORD: ${NEO4J_PASSWORD:?}
      SKILLGRAPH_SERVE_TOKEN: ${SKILLGRAPH_SERVE_TOKEN:?choose the token that HTTP clients will send}
      SKILLGRAPH_LLM_URL: ${SKILLGRAPH_LLM_URL:-}
      SKILLGRAPH_LLM_MODEL: ${SKILLGRAPH_LLM_MODEL:-}
    volumes:
      - state:/data
      - ${SKILLS:-../examples/skills}:/skills:ro

  # Needs an NVIDIA GPU. It publishes no port: skillgraph reaches it at http://vllm:8000/v1.
  vllm:
    profiles: [vllm]
    image: vllm/vllm-openai:v0.36.0
    command: ["${SKILLGRAPH_LLM_MODEL:-}", --max-model-len, "16384"]
    shm_size: 4g
    environment:
      VLLM_NO_USAGE_STATS: "1"
      DO_NOT_TRACK: "1"
      HF_HUB_DISABLE_TELEMETRY: "1"
    volumes:
      - models:/root/.cache/huggingface
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

volumes:
  models:
  neo4j:
  state:
