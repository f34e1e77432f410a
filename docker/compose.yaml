# One scenario on the wall clock, in three containers: SCENARIO=level3.toml REPEAT=1 docker compose up
name: tailbench

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile
  args: [RUST_IMAGE, DEBIAN_IMAGE]

x-isolated: &isolated
  # An image that is older than the program would measure the wrong one.
  pull_policy: build
  network_mode: none
  read_only: true
  security_opt: ["no-new-privileges:true"]

x-harness: &harness
  <<: *isolated
  build: { <<: *build, target: harness }
  # For SCHED_FIFO, and to pin the program.
  cap_add: [SYS_NICE]
  tmpfs: [/tmp]

services:
  # The other two are among its processes. So it can see where they run, and they end when it does.
  loadgen:
    <<: *harness
    init: true
    cpuset: "${LOADGEN_CPU:-}"
    command:
      - loadgen
      - run
      - --config=/scenarios/${SCENARIO:-level3.toml}
      - --socket=/requests/program.sock
      - --control=/control/control.sock
      - --repeat=${REPEAT:-1}
      - --wait-s=30
      - --out=/results
    volumes: ["../scenarios:/scenarios:ro", "../results:/results", "requests:/requests", "control:/control"]

  downstreams:
    <<: *harness
    pid: service:loadgen
    cpuset: "${DOWNSTREAMS_CPU:-}"
    command:
      - downstreams
      - --config=/scenarios/${SCENARIO:-level3.toml}
      - --socket=/calls/downstreams.sock
      - --control=/control/control.sock
      - --replays=${REPEAT:-1}
    volumes: ["../scenarios:/scenarios:ro", "calls:/calls", "control:/control"]

  program:
    <<: *isolated
    build: { <<: *build, target: program }
    pid: service:loadgen
    cpuset: "${PROGRAM_CPU:-}"
    cap_drop: [ALL]
    mem_limit: 1g
    command:
      - program
      - --listen=/requests/program.sock
      - --downstreams=/calls/downstreams.sock
      - --replays=${REPEAT:-1}
    volumes: ["requests:/requests", "calls:/calls:ro"]

  # `up` exits with 0 whatever its containers do, unless one that is waited for fails.
  done:
    <<: *isolated
    build: { <<: *build, target: sockets }
    command: ["true"]
    depends_on:
      loadgen: { condition: service_completed_successfully }

volumes:
  calls:
  control:
  requests:
