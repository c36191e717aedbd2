# A server that keeps nothing on disk, at redis://127.0.0.1:6379.
# REDIS_IMAGE picks another image, and REDIS_PORT another port (a free one if it is empty).
services:
  redis:
    image: ${REDIS_IMAGE:-redis:8}
    command: ["redis-server", "--save", "", "--protected-mode", "no"]
    ports:
      - "127.0.0.1:${REDIS_PORT-6379}:6379"
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 1s
      timeout: 3s
      retries: 30
