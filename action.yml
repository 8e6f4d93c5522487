name: chatstorm
description: Load-test a chat or sync server, and fail the job when a gate fails or it got worse.
inputs:
  scenario:
    description: A YAML file, or the name of a bundled scenario. Leave it out for a checkup.
  api:
    description: The API file that describes the server. With no scenario, every storm is run on it.
  target:
    description: The server to test, in place of the scenario's own target.
  set:
    description: Params, one KEY=VALUE to a line.
  old:
    description: The server as it was. It is compared with `target` under the same load.
  baseline:
    description: A stored result.json to compare with. If there is no such file yet, only the gates are judged.
  rounds:
    description: How many rounds to run; with `old`, the most pairs.
  args:
    description: Any other arguments, one to a line.
  out:
    description: The folder for result.json, report.html, junit.xml and the rest.
    default: chatstorm-report
outputs:
  verdict:
    description: pass, fail, invalid, interrupted, or refused if no load was sent.
    value: ${{ steps.gate.outputs.verdict }}
runs:
  using: composite
  steps:
    - name: Build chatstorm, unless it is on the PATH
      shell: bash
      run: command -v chatstorm || cargo install --locked --path "$GITHUB_ACTION_PATH"
    - id: gate
      name: Run chatstorm
      shell: bash
      # Inputs go through the environment, so that no shell reads them as code.
      env:
        SCENARIO: ${{ inputs.scenario }}
        API: ${{ inputs.api }}
        TARGET: ${{ inputs.target }}
        SET: ${{ inputs.set }}
        OLD: ${{ inputs.old }}
        BASELINE: ${{ inputs.baseline }}
        ROUNDS: ${{ inputs.rounds }}
        ARGS: ${{ inputs.args }}
        OUT: ${{ inputs.out }}
      run: '"$GITHUB_ACTION_PATH/integrations/gate.sh"'
