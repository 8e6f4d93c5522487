# Copy to .github/workflows/. It expects chatstorm as a submodule at tools/chatstorm.
name: load
on: pull_request
permissions:
  contents: read
jobs:
  compare:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with: { submodules: true }
      - name: Start the base branch's server on port 8080, and this branch's on 8081
        run: ./start-servers
      - id: load
        uses: ./tools/chatstorm
        with:
          scenario: load/room.yaml
          old: ws://127.0.0.1:8080
          target: ws://127.0.0.1:8081
          set: |
            users=200
      - if: ${{ !cancelled() && steps.load.outputs.verdict != 'refused' }}
        uses: actions/upload-artifact@v6
        with: { name: chatstorm-report, path: chatstorm-report }
