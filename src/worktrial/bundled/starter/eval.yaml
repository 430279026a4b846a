# Keep today's results:         worktrial run eval.yaml --save-baseline baseline.json
# Fail if the agent got worse:  worktrial run eval.yaml --baseline baseline.json

# The questions are model-written examples. Put your own in their place. For work with files,
# make a task with `worktrial task new tasks/NAME`, and list it here too.
tasks: [tasks/questions.csv]

agents:
  - name: agent
AGENT_KEYS

# An agent does not do the same each time. Repeats tell a real fall from bad luck.
repeats: 5
limits: {time: 2m}
