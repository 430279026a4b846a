- draws: 1
  format: questions
  kinds: []
  notes: []
  ok: true
  path: quiz.csv
  problems: []
  task: quiz/0c23d86b13
- draws: 1
  format: questions
  kinds: []
  notes: []
  ok: true
  path: quiz.csv
  problems: []
  task: quiz/5a7d90bd68
