name: demo
tasks: [tasks/, office.csv]
agents:
  - harness: oracle  # Runs each task's own solution.
  - &scripted
    name: careful
    harness: command
    command: python3 $WORKTRIAL_AGENT/main.py
    files: agent
    model: scripted/careful
    script: careful.yaml
    price: {input: 3, output: 15}  # Made up, to show how cost is reported.
  - <<: *scripted
    name: hasty
    model: scripted/hasty
    script: hasty.yaml
    price: {input: 1, output: 5}
  - harness: noop  # Does nothing.
