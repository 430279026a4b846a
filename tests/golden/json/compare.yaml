a_better: 1
b_better: 11
by: null
cluster: null
corrected: false
difference: -0.361
differing_tasks:
- {benchmark: b0, difference: 0.5, score_a: 1.0, score_b: 0.5, task: t15, trials_a: 2, trials_b: 2}
- {benchmark: b0, difference: -0.5, score_a: 0.0, score_b: 0.5, task: t3, trials_a: 2, trials_b: 2}
- {benchmark: b1, difference: -0.5, score_a: 0.0, score_b: 0.5, task: t4, trials_a: 2, trials_b: 2}
- {benchmark: b1, difference: -0.5, score_a: 0.5, score_b: 1.0, task: t7, trials_a: 2, trials_b: 2}
- {benchmark: b1, difference: -0.5, score_a: 0.5, score_b: 1.0, task: t10, trials_a: 2, trials_b: 2}
- {benchmark: b2, difference: -0.5, score_a: 0.5, score_b: 1.0, task: t2, trials_a: 2, trials_b: 2}
- {benchmark: b2, difference: -0.5, score_a: 0.5, score_b: 1.0, task: t5, trials_a: 2, trials_b: 2}
- {benchmark: b2, difference: -0.5, score_a: 0.5, score_b: 1.0, task: t8, trials_a: 2, trials_b: 2}
- {benchmark: b2, difference: -0.5, score_a: 0.0, score_b: 0.5, task: t11, trials_a: 2, trials_b: 2}
- {benchmark: b0, difference: -1.0, score_a: 0.0, score_b: 1.0, task: t6, trials_a: 2, trials_b: 2}
- {benchmark: b0, difference: -1.0, score_a: 0.0, score_b: 1.0, task: t12, trials_a: 2, trials_b: 2}
- {benchmark: b1, difference: -1.0, score_a: 0.0, score_b: 1.0, task: t1, trials_a: 2, trials_b: 2}
groups: []
interval: [-0.535, -0.156]
interval_these_tasks: [-0.621, -0.101]
more_tasks: null
score_a: 0.361
score_b: 0.722
standings:
- agent_rank_interval: null
  answered_by: {}
  broke_grader: 0
  broke_sandbox: 0
  control: false
  cost_per_pass_usd: 0.0627
  cost_per_trial_interval: [0.0171, 0.0282]
  cost_per_trial_usd: 0.0226
  cost_usd: 0.815
  cut_off: 0
  deterministic: null
  estimated: false
  feedback: null
  first_date: null
  harness: null
  harness_version: null
  isolated: null
  judge_cost_usd: null
  judge_score: null
  known_cost_usd: 0.815
  labels: 0
  last_date: null
  misquotes: 0
  missing: 0
  missing_by_cause: {}
  model: null
  no_answer: 0
  on_frontier: null
  outdated_grade: 0
  pass_all_k: {'1': 0.361, '2': 0.111}
  pass_at_k: {'1': 0.361, '2': 0.611}
  pass_rate: 0.361
  pass_rate_interval: [0.223, 0.528]
  protocol: null
  rank_interval: null
  release_date: '2021-01-01'
  request_refused: 0
  reset: null
  safety_blocks: 0
  saw_canary: 0
  score: 0.361
  score_bounds: [0.361, 0.361]
  score_interval: [0.223, 0.528]
  score_interval_these_tasks: [0.173, 0.549]
  scripted: false
  seconds_per_trial: null
  serious_failures: null
  skipped: 0
  split_criteria: 0
  stops: {}
  system: agent-1
  tasks: 18
  tasks_graded: 18
  tokens: 81481
  tokens_per_trial: 2260.0
  trials: 36
  trials_run: 36
  trials_with_cost: 36
  trials_with_tokens: 36
  untried_judge: 0
  user_cost_usd: null
  user_model: null
- agent_rank_interval: null
  answered_by: {}
  broke_grader: 0
  broke_sandbox: 0
  control: false
  cost_per_pass_usd: 0.0339
  cost_per_trial_interval: [0.0168, 0.0322]
  cost_per_trial_usd: 0.0245
  cost_usd: 0.881
  cut_off: 0
  deterministic: null
  estimated: false
  feedback: null
  first_date: null
  harness: null
  harness_version: null
  isolated: null
  judge_cost_usd: null
  judge_score: null
  known_cost_usd: 0.881
  labels: 0
  last_date: null
  misquotes: 0
  missing: 0
  missing_by_cause: {}
  model: null
  no_answer: 0
  on_frontier: null
  outdated_grade: 0
  pass_all_k: {'1': 0.722, '2': 0.5}
  pass_at_k: {'1': 0.722, '2': 0.944}
  pass_rate: 0.722
  pass_rate_interval: [0.556, 0.842]
  protocol: null
  rank_interval: null
  release_date: '2024-01-01'
  request_refused: 0
  reset: null
  safety_blocks: 0
  saw_canary: 0
  score: 0.722
  score_bounds: [0.722, 0.722]
  score_interval: [0.556, 0.842]
  score_interval_these_tasks: [0.543, 0.901]
  scripted: false
  seconds_per_trial: null
  serious_failures: null
  skipped: 0
  split_criteria: 0
  stops: {}
  system: agent-4
  tasks: 18
  tasks_graded: 18
  tokens: 88140
  tokens_per_trial: 2450.0
  trials: 36
  trials_run: 36
  trials_with_cost: 36
  trials_with_tokens: 36
  untried_judge: 0
  user_cost_usd: null
  user_model: null
summary: 'agent-4 is better than agent-1 on tasks like these, by 36.1 points (95%: 15.6 to 53.5).'
system_a: agent-1
system_b: agent-4
tasks: 18
verdict: b
warnings: ['3 benchmarks are pooled, and the larger count for more. Choose one with --benchmark, or part them with `report --by benchmark`.']
