evaluator: 031f23f8a44e0902051d9988441300b2998632284d1ea081656ca1abe542da4d
method: adaptive
systems:
- beyond: null
  cost_usd: 5.75
  coverage: 1.0
  domains:
  - beyond: null
    domain: code
    score: 0.206
    score_interval: [0.0205, 0.448]
    tasks: 3
    tasks_planned: 3
  - beyond: null
    domain: maths
    score: 0.224
    score_interval: [0.0896, 0.384]
    tasks: 3
    tasks_planned: 3
  out_of_budget: false
  score: 0.215
  score_interval: [0.1, 0.36]
  system: agent-01
  tasks_missing: []
  tasks_planned: 6
  tasks_used:
  - {benchmark: tests, task: t13}
  - {benchmark: tests, task: t10}
  - {benchmark: bugs, task: t9}
  - {benchmark: sums, task: t11}
  - {benchmark: sums, task: t8}
  - {benchmark: sums, task: t14}
warnings: []
