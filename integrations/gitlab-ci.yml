# Copy into .gitlab-ci.yml. It expects chatstorm as a submodule at tools/chatstorm.
load:
  image: rust:1.95
  variables:
    GIT_SUBMODULE_STRATEGY: normal
  script:
    - cargo install --locked --path tools/chatstorm
    # The target branch's server on port 8080, and this branch's on 8081.
    - ./start-servers
    - chatstorm compare load/room.yaml --old ws://127.0.0.1:8080 --new ws://127.0.0.1:8081 --out chatstorm-report
  artifacts:
    when: always
    paths: [chatstorm-report]
    reports:
      junit: chatstorm-report/junit.xml
