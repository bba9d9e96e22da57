# docker compose -f compose.yaml -f compose.own-data.yaml up
# Each hospital reads a folder on the host. With a name of its own, the project has its own
# volumes, so a study of real records never resumes one of synthetic records.
name: fedward-own-data

x-folder: &folder
  type: bind
  read_only: true
  bind: {create_host_path: false}

services:
  server:
    environment: {FEDWARD_SERVER_SYNTHETIC: "false"}
  samples:
    command: ["true"]
  uto:
    command: [fed-client, --invite-file, /invites/uto/invite, --data, /data/uto]
    volumes:
      - {<<: *folder, source: "${FEDWARD_UTO_DATA:?name the folder of uto}", target: /data/uto}
  swa:
    command: [fed-client, --invite-file, /invites/swa/invite, --data, /data/swa]
    volumes:
      - {<<: *folder, source: "${FEDWARD_SWA_DATA:?name the folder of swa}", target: /data/swa}
  ktt:
    command: [fed-client, --invite-file, /invites/ktt/invite, --data, /data/ktt]
    volumes:
      - {<<: *folder, source: "${FEDWARD_KTT_DATA:?name the folder of ktt}", target: /data/ktt}
  kut:
    command: [fed-client, --invite-file, /invites/kut/invite, --data, /data/kut]
    volumes:
      - {<<: *folder, source: "${FEDWARD_KUT_DATA:?name the folder of kut}", target: /data/kut}
  huh:
    command: [fed-client, --invite-file, /invites/huh/invite, --data, /data/huh]
    volumes:
      - {<<: *folder, source: "${FEDWARD_HUH_DATA:?name the folder of huh}", target: /data/huh}
