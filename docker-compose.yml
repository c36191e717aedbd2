# Servers that keep nothing on disk. REDIS_IMAGE picks another image.
#
#   docker compose up                       redis://127.0.0.1:6379
#   docker compose --profile sentinel up    and redis+sentinel://127.0.0.1:26379/mymaster
#   docker compose --profile cluster up     and redis://127.0.0.1:7001
#
# The servers of Sentinel, and those of the Cluster, share a container. They announce 127.0.0.1, which
# then reaches them from the host too. The *_PORT and *_PORTS variables pick other ports on the host
# (free ones if they are empty); a client then needs map_address.
x-server: &server
  image: ${REDIS_IMAGE:-redis:8}
  working_dir: /data
  tmpfs: /data
  stop_signal: SIGKILL

x-health: &health
  interval: 1s
  timeout: 10s
  retries: 60

services:
  redis:
    <<: *server
    command: ["redis-server", "--save", "", "--protected-mode", "no"]
    ports:
      - "127.0.0.1:${REDIS_PORT-6379}:6379"
    healthcheck:
      <<: *health
      test: ["CMD", "redis-cli", "ping"]

  # A primary, a replica and three sentinels.
  sentinel:
    <<: *server
    profiles: [sentinel]
    entrypoint: ["sh", "-ec"]
    command:
      - |
        serve() { redis-server --save "" --protected-mode no --repl-diskless-sync-delay 0 "$$@"; }
        serve --port 6380 --dbfilename 6380.rdb &
        serve --port 6381 --dbfilename 6381.rdb --replicaof 127.0.0.1 6380 &
        # A sentinel that misses the replica at first looks again only after ten seconds.
        until redis-cli -p 6380 role | grep -q 6381; do sleep 0.1; done
        for port in 26379 26380 26381; do
          echo "sentinel monitor mymaster 127.0.0.1 6380 2" > $$port.conf
          echo "sentinel down-after-milliseconds mymaster 5000" >> $$port.conf
          redis-server $$port.conf --sentinel --port $$port --protected-mode no &
        done
        wait
    ports:
      - "127.0.0.1:${SENTINEL_SERVER_PORTS-6380-6381}:6380-6381"
      - "127.0.0.1:${SENTINEL_PORTS-26379-26381}:26379-26381"
    healthcheck:
      <<: *health
      test: >
        for port in 26379 26380 26381; do
          redis-cli -p $$port info sentinel | grep -q "slaves=1,sentinels=3" || exit 1;
        done

  # Three primaries, each with a replica.
  cluster:
    <<: *server
    profiles: [cluster]
    entrypoint: ["sh", "-ec"]
    command:
      - |
        for port in 7001 7002 7003 7004 7005 7006; do
          redis-server --port $$port --save "" --protected-mode no --repl-diskless-sync-delay 0 \
            --cluster-enabled yes --cluster-config-file $$port.conf --dbfilename $$port.rdb &
          until redis-cli -p $$port ping; do sleep 0.1; done
          nodes="$$nodes 127.0.0.1:$$port"
        done
        redis-cli --cluster create $$nodes --cluster-replicas 1 --cluster-yes
        wait
    ports:
      - "127.0.0.1:${CLUSTER_PORTS-7001-7006}:7001-7006"
    healthcheck:
      <<: *health
      test: >
        for port in 7001 7002 7003 7004 7005 7006; do
          redis-cli -p $$port cluster info | grep -q cluster_state:ok || exit 1;
          redis-cli -p $$port info replication | grep -qE "state=online|link_status:up" || exit 1;
        done
