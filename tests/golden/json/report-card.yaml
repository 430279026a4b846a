answer:
  best: scripted
  caution: 'Scripted model, so no measure of ability: scripted.'
  cheaper: null
  choice: null
  headline: scripted is the only agent here, so there is nothing to choose.
  is_as_good: false
  is_certain: false
  sentences: ['It scores 0.75 on 1 task, and would likely score 0.03 to 0.98 on others like them (95%).', It costs $0.0003 a trial.]
by: null
cluster: null
gaps: []
groups: []
headlines: []
reliability: []
robustness: []
summary: There is no other agent to set scripted against.
systems:
- agent_rank_interval: null
  answered_by: {}
  broke_grader: 0
  broke_sandbox: 0
  control: true
  cost_per_pass_usd: 0.0
  cost_per_trial_interval: null
  cost_per_trial_usd: 0.0
  cost_usd: 0.0
  cut_off: 0
  deterministic: true
  estimated: false
  feedback: null
  first_date: '2026-12-25'
  harness: oracle
  harness_version: null
  isolated: true
  judge_cost_usd: 0.0
  judge_score: null
  known_cost_usd: 0.0
  labels: 0
  last_date: '2026-12-25'
  misquotes: 0
  missing: 0
  missing_by_cause: {}
  model: null
  no_answer: 0
  on_frontier: null
  outdated_grade: 0
  pass_all_k: {'1': 1.0}
  pass_at_k: {'1': 1.0}
  pass_rate: 1.0
  pass_rate_interval: [0.025, 1.0]
  protocol: time=300
  rank_interval: [1, 2]
  release_date: null
  request_refused: 0
  reset: true
  safety_blocks: 0
  saw_canary: 0
  score: 1.0
  score_bounds: [1.0, 1.0]
  score_interval: [0.025, 1.0]
  score_interval_these_tasks: null
  scripted: false
  seconds_per_trial: 0.015
  serious_failures: 0
  skipped: 0
  split_criteria: 0
  stops: {finished: 1}
  system: oracle
  tasks: 1
  tasks_graded: 1
  tokens: 0
  tokens_per_trial: 0.0
  trials: 1
  trials_run: 1
  trials_with_cost: 1
  trials_with_tokens: 1
  untried_judge: 0
  user_cost_usd: null
  user_model: null
- agent_rank_interval: [1, 1]
  answered_by: {}
  broke_grader: 0
  broke_sandbox: 0
  control: false
  cost_per_pass_usd: null
  cost_per_trial_interval: null
  cost_per_trial_usd: 0.000252
  cost_usd: 0.000252
  cut_off: 0
  deterministic: true
  estimated: false
  feedback: oracle
  first_date: '2026-12-25'
  harness: command
  harness_version: null
  isolated: true
  judge_cost_usd: 0.0
  judge_score: null
  known_cost_usd: 0.000252
  labels: 0
  last_date: '2026-12-25'
  misquotes: 0
  missing: 0
  missing_by_cause: {}
  model: scripted/fixture
  no_answer: 0
  on_frontier: true
  outdated_grade: 0
  pass_all_k: {'1': 0.0}
  pass_at_k: {'1': 0.0}
  pass_rate: 0.0
  pass_rate_interval: [0.0, 0.975]
  protocol: feedback=oracle, time=300
  rank_interval: [1, 2]
  release_date: null
  request_refused: 0
  reset: true
  safety_blocks: 0
  saw_canary: 0
  score: 0.75
  score_bounds: [0.75, 0.75]
  score_interval: [0.0387, 0.977]
  score_interval_these_tasks: null
  scripted: true
  seconds_per_trial: 0.139
  serious_failures: 0
  skipped: 0
  split_criteria: 0
  stops: {finished: 1}
  system: scripted
  tasks: 1
  tasks_graded: 1
  tokens: 32
  tokens_per_trial: 32.0
  trials: 1
  trials_run: 1
  trials_with_cost: 1
  trials_with_tokens: 1
  untried_judge: 0
  user_cost_usd: null
  user_model: null
warnings: ['Scripted model, so no measure of ability: scripted.', 'Feedback differs, so these scores are not alike (oracle: no submit, scripted: oracle).']
