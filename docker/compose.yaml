# One scenario on the wall clock, in three containers: SCENARIO=level3.toml REPEAT=1 docker compose up
name: tailbench

x-isolated: &isolated
  network_mode: none
  read_only: true
  init: true
  security_opt: ["no-new-privileges:true"]

x-harness: &harness
  <<: *isolated
  build: { context: .., dockerfile: docker/Dockerfile, target: harness }
  # For SCHED_FIFO.
  cap_add: [SYS_NICE]
  tmpfs: [/tmp]

services:
  downstreams:
    <<: *harness
    cpuset: "${DOWNSTREAMS_CPU:-0}"
    command:
      - downstreams
      - --config=/scenarios/${SCENARIO:-level3.toml}
      - --socket=/calls/downstreams.sock
      - --control=/control/control.sock
      - --replays=${REPEAT:-1}
    volumes: ["../scenarios:/scenarios:ro", "calls:/calls", "control:/control"]

  loadgen:
    <<: *harness
    cpuset: "${LOADGEN_CPU:-1}"
    command:
      - loadgen
      - run
      - --config=/scenarios/${SCENARIO:-level3.toml}
      - --socket=/requests/program.sock
      - --control=/control/control.sock
      - --repeat=${REPEAT:-1}
      - --out=/results
    volumes: ["../scenarios:/scenarios:ro", "../results:/results", "requests:/requests", "control:/control"]

  program:
    <<: *isolated
    build: { context: .., dockerfile: docker/Dockerfile, target: program }
    cpuset: "${PROGRAM_CPU:-2}"
    cap_drop: [ALL]
    mem_limit: 1g
    command:
      - program
      - --listen=/requests/program.sock
      - --downstreams=/calls/downstreams.sock
      - --replays=${REPEAT:-1}
    volumes: ["requests:/requests", "calls:/calls:ro"]

volumes:
  calls:
  control:
  requests:
