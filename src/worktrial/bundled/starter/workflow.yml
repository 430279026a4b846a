# Fails a pull request if the agent got worse than the committed baseline. To make or renew that:
#
#     worktrial run eval.yaml --save-baseline baseline.json
name: worktrial

on:
  pull_request:

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the sandbox, which tasks with files need
        run: |
          sudo apt-get update
          sudo apt-get install -y bubblewrap
          # Ubuntu lets a program make user namespaces only if AppArmor allows it.
          sudo tee /etc/apparmor.d/worktrial-bwrap <<< 'abi <abi/4.0>,
            profile worktrial-bwrap /usr/bin/bwrap flags=(unconfined) { userns, }'
          sudo apparmor_parser --replace /etc/apparmor.d/worktrial-bwrap
      - name: Install worktrial and what the agent needs
        run: |
          pip install 'WORKTRIAL_SOURCE'
          if [ -f requirements.txt ]; then pip install -r requirements.txt; fi
      - name: Run the agent, and gate it
        # Give the agent its keys here:
        # env:
        #   OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: worktrial run eval.yaml --baseline baseline.json --markdown gate.md --junit gate.xml
      - name: Show the verdict on the job's page
        if: ${{ !cancelled() }}
        run: if [ -f gate.md ]; then cat gate.md >> "$GITHUB_STEP_SUMMARY"; fi
      # The trials hold the agent's replies, and graders' reasons that may quote the right answers.
      # Take runs/ out of this list if not everyone who can read the repository may see those.
      - name: Keep the verdict and the trials
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: worktrial
          retention-days: 14
          path: |
            gate.md
            gate.xml
            runs/
