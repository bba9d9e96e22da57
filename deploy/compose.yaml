# A coordinator and five hospitals on one machine. docs/deploy.md lists the variables.
name: fedward

x-container: &container
  # Each service gets its own tag for the same layers, so none is ever pulled by name.
  build: {context: .., dockerfile: deploy/Dockerfile}
  user: ${FEDWARD_USER:-1000:1000}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-checks: &checks
  interval: 10s
  timeout: 30s
  retries: 3
  start_period: 2m

x-coordinator-environment: &coordinator-environment
  FEDWARD_SERVER_STATE: /state/server

x-hospital: &hospital
  <<: *container
  restart: unless-stopped
  environment:
    FEDWARD_CLIENT_STATE: /state/site
    OMP_NUM_THREADS: ${FEDWARD_THREADS:-1}
  healthcheck:
    <<: *checks
    test: [CMD, fed-client, health]
  depends_on:
    invites: {condition: service_completed_successfully}
    samples: {condition: service_completed_successfully}

services:
  server:
    <<: *container
    restart: unless-stopped
    command: [fed-server]
    environment:
      <<: *coordinator-environment
      FEDWARD_SERVER_STUDY: ${FEDWARD_STUDY:-brain-tumor}
      FEDWARD_SERVER_SET: ${FEDWARD_SET:-}
      FEDWARD_SERVER_SYNTHETIC: "true"
      FEDWARD_SERVER_ADDRESS: server:7433
      FEDWARD_SERVER_DASHBOARD: 0.0.0.0:${FEDWARD_DASHBOARD_PORT:-7434}
      FEDWARD_SERVER_DASHBOARD_TOKEN: ${FEDWARD_DASHBOARD_TOKEN:-}
      HF_HOME: /state/hub
    hostname: localhost  # The dashboard's link names this, and has to work on the host.
    working_dir: /studies
    volumes: ["server-state:/state", "${FEDWARD_STUDIES:-./studies}:/studies:ro"]
    networks: [default, uto, swa, ktt, kut, huh]
    ports: ["127.0.0.1:${FEDWARD_DASHBOARD_PORT:-7434}:${FEDWARD_DASHBOARD_PORT:-7434}"]
    healthcheck:
      <<: *checks
      test: [CMD, fed-server, health]

  # Puts each invite in a volume that only its hospital mounts, and prints the dashboard's link.
  invites:
    <<: *container
    command: [sh, -c, "fed-server deliver uto swa ktt kut huh --out /invites && fed-server status"]
    environment: *coordinator-environment
    network_mode: none
    volumes:
      - server-state:/state
      - uto-invite:/invites/uto
      - swa-invite:/invites/swa
      - ktt-invite:/invites/ktt
      - kut-invite:/invites/kut
      - huh-invite:/invites/huh
    depends_on:
      server: {condition: service_healthy}

  # Makes each hospital's synthetic records, once.
  samples:
    <<: *container
    command:
      - sh
      - -ec
      - |
        for site in uto swa ktt kut huh; do
          seed=$$((seed + 1))
          if [ ! -d /data/$$site/records ]; then
            rm -rf /data/$$site/draft
            fed-lab sample "$$STUDY" --seed $$seed --out /data/$$site/draft
            mv /data/$$site/draft /data/$$site/records
          fi
        done
    environment:
      STUDY: ${FEDWARD_STUDY:-brain-tumor}
      FEDWARD_LAB_SET: ${FEDWARD_SET:-}
      FEDWARD_LAB_RECORDS: ${FEDWARD_RECORDS:-200}
    network_mode: none
    working_dir: /studies
    volumes:
      - ${FEDWARD_STUDIES:-./studies}:/studies:ro
      - uto-data:/data/uto
      - swa-data:/data/swa
      - ktt-data:/data/ktt
      - kut-data:/data/kut
      - huh-data:/data/huh

  # Waits for the study, and writes its report and model to the host.
  results:
    <<: *container
    command: [fed-server, collect, --out, /results]
    environment: *coordinator-environment
    network_mode: none
    volumes: ["server-state:/state", "${FEDWARD_RESULTS:-./results}:/results"]
    depends_on:
      server: {condition: service_healthy}

  uto:
    <<: *hospital
    command: [fed-client, --invite-file, /invites/uto/invite, --data, /data/uto/records]
    volumes: ["uto-state:/state", "uto-invite:/invites/uto:ro", "uto-data:/data/uto:ro"]
    networks: [uto]

  swa:
    <<: *hospital
    command: [fed-client, --invite-file, /invites/swa/invite, --data, /data/swa/records]
    volumes: ["swa-state:/state", "swa-invite:/invites/swa:ro", "swa-data:/data/swa:ro"]
    networks: [swa]

  ktt:
    <<: *hospital
    command: [fed-client, --invite-file, /invites/ktt/invite, --data, /data/ktt/records]
    volumes: ["ktt-state:/state", "ktt-invite:/invites/ktt:ro", "ktt-data:/data/ktt:ro"]
    networks: [ktt]

  kut:
    <<: *hospital
    command: [fed-client, --invite-file, /invites/kut/invite, --data, /data/kut/records]
    volumes: ["kut-state:/state", "kut-invite:/invites/kut:ro", "kut-data:/data/kut:ro"]
    networks: [kut]

  huh:
    <<: *hospital
    command: [fed-client, --invite-file, /invites/huh/invite, --data, /data/huh/records]
    volumes: ["huh-state:/state", "huh-invite:/invites/huh:ro", "huh-data:/data/huh:ro"]
    networks: [huh]

# A hospital reaches the server, and neither another hospital nor the internet.
networks:
  uto: {internal: true}
  swa: {internal: true}
  ktt: {internal: true}
  kut: {internal: true}
  huh: {internal: true}

volumes:
  server-state:
  uto-state:
  swa-state:
  ktt-state:
  kut-state:
  huh-state:
  uto-invite:
  swa-invite:
  ktt-invite:
  kut-invite:
  huh-invite:
  uto-data:
  swa-data:
  ktt-data:
  kut-data:
  huh-data:
