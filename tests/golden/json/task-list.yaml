- format: native
  labels: {tier: near-term, title: Add two numbers}
  ok: true
  path: tasks/sum
  problems: []
  task: sum
  variants: []
- format: questions
  labels: {}
  ok: true
  path: quiz.csv
  problems: []
  task: quiz/0c23d86b13
  variants: []
- format: questions
  labels: {}
  ok: true
  path: quiz.csv
  problems: []
  task: quiz/5a7d90bd68
  variants: []
