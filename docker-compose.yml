# A Wherry cluster of three nodes, as `wherry up` makes it. Generated: run `make generate`.
#
#   docker compose up -d
#   export KUBECONFIG=$PWD/.wherry/wherry/kubeconfig
#   docker compose down --volumes
#
# The file .env has the cluster's name, ports and subnet. Compose 1.29 and later can read both.

x-component: &component
  image: wherry:latest
  restart: unless-stopped
  stop_grace_period: 20s
  logging:
    driver: json-file
    options:
      max-size: 10m
      max-file: '3'

services:
  # Runs once: makes the keys, and gives each component its own and you a kubeconfig.
  keys:
    image: wherry:latest
    build:
      context: .
      network: host
      args:
        - PIP_INDEX_URL
        - PIP_EXTRA_INDEX_URL
        - PIP_TRUSTED_HOST
    container_name: ${COMPOSE_PROJECT_NAME}-keys-1
    command: python -m wherry.cluster.keys_job ${COMPOSE_PROJECT_NAME} ${WHERRY_NETWORK} ${WHERRY_API_PORT} ${WHERRY_HTTP_PORT} ${WHERRY_HTTPS_PORT}
    environment: [http_proxy, https_proxy, no_proxy, HTTP_PROXY, HTTPS_PROXY, NO_PROXY]
    labels:
      wherry.dev/cluster: ${COMPOSE_PROJECT_NAME}
      wherry.dev/component: keys
    network_mode: none
    volumes:
      - ./.wherry:/homes
      - ./docker-compose.yml:/owner:ro
      - etcd-credentials:/volumes/etcd
      - apiserver-credentials:/volumes/apiserver
      - controllers-credentials:/volumes/controllers
      - scheduler-credentials:/volumes/scheduler
      - cloud-credentials:/volumes/cloud
      - node-1-credentials:/volumes/node-1
      - node-2-credentials:/volumes/node-2
      - node-3-credentials:/volumes/node-3

  # The store. Only the API server shares its network, and has a certificate for it.
  etcd:
    <<: *component
    container_name: ${COMPOSE_PROJECT_NAME}-etcd-1
    hostname: etcd
    command: |-
      etcd
      --data-dir=/var/lib/wherry/etcd
      --listen-client-urls=https://0.0.0.0:2379
      --advertise-client-urls=https://etcd:2379
      --listen-peer-urls=https://127.0.0.1:2380
      --listen-client-http-urls=https://127.0.0.1:2381
      --cert-file=/etc/wherry/tls.crt
      --key-file=/etc/wherry/tls.key
      --trusted-ca-file=/etc/wherry/ca.crt
      --client-cert-auth
      --peer-cert-file=/etc/wherry/tls.crt
      --peer-key-file=/etc/wherry/tls.key
      --peer-trusted-ca-file=/etc/wherry/ca.crt
      --peer-client-cert-auth
      --enable-grpc-gateway=false
      --logger=zap
      --log-level=warn
      --snapshot-count=2500
      --experimental-compaction-batch-limit=200
      --experimental-compaction-sleep-interval=50ms
    depends_on:
      keys:
        condition: service_completed_successfully
    labels:
      wherry.dev/cluster: ${COMPOSE_PROJECT_NAME}
      wherry.dev/component: etcd
    networks:
      store:
        ipv4_address: ${WHERRY_NETWORK}.1.2
    volumes:
      - etcd-credentials:/etc/wherry
      - etcd-data:/var/lib/wherry
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    cpu_shares: 8192

  # Everything else speaks to this, and never to each other.
  apiserver:
    <<: *component
    container_name: ${COMPOSE_PROJECT_NAME}-apiserver-1
    hostname: apiserver
    command: |-
      python -m wherry.apiserver
      --credentials=/etc/wherry
      --etcd=https://etcd:2379
      --bind=0.0.0.0
      --port=6443
      --service-range=10.96.0.0/16
      --advertise-address=${WHERRY_NETWORK}.0.2
    depends_on:
      keys:
        condition: service_completed_successfully
      etcd:
        condition: service_started
    labels:
      wherry.dev/cluster: ${COMPOSE_PROJECT_NAME}
      wherry.dev/component: apiserver
    networks:
      cluster:
        ipv4_address: ${WHERRY_NETWORK}.0.2
      store: {}
    extra_hosts:
      - etcd:${WHERRY_NETWORK}.1.2
    ports:
      - 127.0.0.1:${WHERRY_API_PORT}:6443/tcp
    volumes:
      - apiserver-credentials:/etc/wherry
    sysctls:
      net.ipv4.ip_forward: '0'
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    cpu_shares: 65536

  # The loops that make what exists match what was asked for.
  controllers:
    <<: *component
    container_name: ${COMPOSE_PROJECT_NAME}-controllers-1
    hostname: controllers
    command: |-
      python -m wherry.controllers
      --credentials=/etc/wherry
      --identity=controllers-1
      --pod-range=10.244.0.0/16
    depends_on:
      keys:
        condition: service_completed_successfully
      apiserver:
        condition: service_started
    labels:
      wherry.dev/cluster: ${COMPOSE_PROJECT_NAME}
      wherry.dev/component: controllers
    networks:
      cluster: {}
    extra_hosts:
      - apiserver:${WHERRY_NETWORK}.0.2
    volumes:
      - controllers-credentials:/etc/wherry
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

  # Chooses a node for each pod.
  scheduler:
    <<: *component
    container_name: ${COMPOSE_PROJECT_NAME}-scheduler-1
    hostname: scheduler
    command: |-
      python -m wherry.scheduler
      --credentials=/etc/wherry
      --identity=scheduler-1
    depends_on:
      keys:
        condition: service_completed_successfully
      apiserver:
        condition: service_started
    labels:
      wherry.dev/cluster: ${COMPOSE_PROJECT_NAME}
      wherry.dev/component: scheduler
    networks:
      cluster: {}
    extra_hosts:
      - apiserver:${WHERRY_NETWORK}.0.2
    volumes:
      - scheduler-credentials:/etc/wherry
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

  # Fences dead nodes, makes load balancers, lends images and publishes the Ingress.
  cloud:
    <<: *component
    container_name: ${COMPOSE_PROJECT_NAME}-cloud-1
    hostname: cloud
    command: |-
      python -m wherry.cloud
      --credentials=/etc/wherry
      --cluster=${COMPOSE_PROJECT_NAME}
      --address=${WHERRY_NETWORK}.0.3/24
      --forward=11000:10080/tcp
      --forward=11001:10443/tcp
    depends_on:
      keys:
        condition: service_completed_successfully
      node-1:
        condition: service_started
      node-2:
        condition: service_started
      node-3:
        condition: service_started
    labels:
      wherry.dev/cluster: ${COMPOSE_PROJECT_NAME}
      wherry.dev/component: cloud
    networks:
      cluster:
        ipv4_address: ${WHERRY_NETWORK}.0.3
    extra_hosts:
      - apiserver:${WHERRY_NETWORK}.0.2
    ports:
      - 127.0.0.1:${WHERRY_HTTP_PORT}:11000/tcp
      - 127.0.0.1:${WHERRY_HTTPS_PORT}:11001/tcp
    volumes:
      - cloud-credentials:/etc/wherry
      - /var/run/docker.sock:/var/run/docker.sock
    sysctls:
      net.ipv4.ip_forward: '0'
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

  # A node has its own Docker daemon and kubelet: kill it, and its pods really die.
  node-1:
    <<: *component
    container_name: ${COMPOSE_PROJECT_NAME}-node-1
    hostname: node-1
    command: |-
      bash /opt/wherry/wherry/cluster/node.sh python -m wherry.kubelet
      --credentials=/etc/wherry
      --name=node-1
      --address=${WHERRY_NETWORK}.0.11
      --provider-id=wherry://${COMPOSE_PROJECT_NAME}/${COMPOSE_PROJECT_NAME}-node-1
      --state=/var/lib/wherry
      --lender=https://cloud.wherry.internal:10260
      -- python -m wherry.proxy
      --credentials=/etc/wherry
      --name=node-1
      --address=${WHERRY_NETWORK}.0.11
    depends_on:
      keys:
        condition: service_completed_successfully
      apiserver:
        condition: service_started
    labels:
      wherry.dev/cluster: ${COMPOSE_PROJECT_NAME}
      wherry.dev/component: node-1
    networks:
      cluster:
        ipv4_address: ${WHERRY_NETWORK}.0.11
    extra_hosts:
      - apiserver:${WHERRY_NETWORK}.0.2
      - cloud.wherry.internal:${WHERRY_NETWORK}.0.3
      - host.wherry.internal:host-gateway
    volumes:
      - node-1-credentials:/etc/wherry
      - node-1-docker:/var/lib/docker
      - node-1-data:/var/lib/wherry
    tmpfs:
      - /run:exec
    cap_add: [SYS_ADMIN, NET_ADMIN, SYS_PTRACE]
    security_opt: [seccomp=unconfined, apparmor=unconfined]
    init: true

  node-2:
    <<: *component
    container_name: ${COMPOSE_PROJECT_NAME}-node-2
    hostname: node-2
    command: |-
      bash /opt/wherry/wherry/cluster/node.sh python -m wherry.kubelet
      --credentials=/etc/wherry
      --name=node-2
      --address=${WHERRY_NETWORK}.0.12
      --provider-id=wherry://${COMPOSE_PROJECT_NAME}/${COMPOSE_PROJECT_NAME}-node-2
      --state=/var/lib/wherry
      --lender=https://cloud.wherry.internal:10260
      -- python -m wherry.proxy
      --credentials=/etc/wherry
      --name=node-2
      --address=${WHERRY_NETWORK}.0.12
    depends_on:
      keys:
        condition: service_completed_successfully
      apiserver:
        condition: service_started
    labels:
      wherry.dev/cluster: ${COMPOSE_PROJECT_NAME}
      wherry.dev/component: node-2
    networks:
      cluster:
        ipv4_address: ${WHERRY_NETWORK}.0.12
    extra_hosts:
      - apiserver:${WHERRY_NETWORK}.0.2
      - cloud.wherry.internal:${WHERRY_NETWORK}.0.3
      - host.wherry.internal:host-gateway
    volumes:
      - node-2-credentials:/etc/wherry
      - node-2-docker:/var/lib/docker
      - node-2-data:/var/lib/wherry
    tmpfs:
      - /run:exec
    cap_add: [SYS_ADMIN, NET_ADMIN, SYS_PTRACE]
    security_opt: [seccomp=unconfined, apparmor=unconfined]
    init: true

  node-3:
    <<: *component
    container_name: ${COMPOSE_PROJECT_NAME}-node-3
    hostname: node-3
    command: |-
      bash /opt/wherry/wherry/cluster/node.sh python -m wherry.kubelet
      --credentials=/etc/wherry
      --name=node-3
      --address=${WHERRY_NETWORK}.0.13
      --provider-id=wherry://${COMPOSE_PROJECT_NAME}/${COMPOSE_PROJECT_NAME}-node-3
      --state=/var/lib/wherry
      --lender=https://cloud.wherry.internal:10260
      -- python -m wherry.proxy
      --credentials=/etc/wherry
      --name=node-3
      --address=${WHERRY_NETWORK}.0.13
    depends_on:
      keys:
        condition: service_completed_successfully
      apiserver:
        condition: service_started
    labels:
      wherry.dev/cluster: ${COMPOSE_PROJECT_NAME}
      wherry.dev/component: node-3
    networks:
      cluster:
        ipv4_address: ${WHERRY_NETWORK}.0.13
    extra_hosts:
      - apiserver:${WHERRY_NETWORK}.0.2
      - cloud.wherry.internal:${WHERRY_NETWORK}.0.3
      - host.wherry.internal:host-gateway
    volumes:
      - node-3-credentials:/etc/wherry
      - node-3-docker:/var/lib/docker
      - node-3-data:/var/lib/wherry
    tmpfs:
      - /run:exec
    cap_add: [SYS_ADMIN, NET_ADMIN, SYS_PTRACE]
    security_opt: [seccomp=unconfined, apparmor=unconfined]
    init: true

networks:
  cluster:
    labels:
      wherry.dev/cluster: ${COMPOSE_PROJECT_NAME}
    ipam:
      config:
        - subnet: ${WHERRY_NETWORK}.0.0/24
          ip_range: ${WHERRY_NETWORK}.0.128/25
          gateway: ${WHERRY_NETWORK}.0.1
  store:
    internal: true
    driver_opts:
      com.docker.network.bridge.inhibit_ipv4: 'true'
    labels:
      wherry.dev/cluster: ${COMPOSE_PROJECT_NAME}
    ipam:
      config:
        - subnet: ${WHERRY_NETWORK}.1.0/24
          ip_range: ${WHERRY_NETWORK}.1.128/25
          gateway: ${WHERRY_NETWORK}.1.1

volumes:
  etcd-credentials: &volume
    labels:
      wherry.dev/cluster: ${COMPOSE_PROJECT_NAME}
  etcd-data: *volume
  apiserver-credentials: *volume
  controllers-credentials: *volume
  scheduler-credentials: *volume
  cloud-credentials: *volume
  node-1-credentials: *volume
  node-1-docker: *volume
  node-1-data: *volume
  node-2-credentials: *volume
  node-2-docker: *volume
  node-2-data: *volume
  node-3-credentials: *volume
  node-3-docker: *volume
  node-3-data: *volume
