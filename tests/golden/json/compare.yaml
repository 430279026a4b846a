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
summary: 'agent-4 is better than agent-1 on tasks like these, by 36.1 points (95%: 15.6 to 53.5).'
system_a: agent-1
system_b: agent-4
tasks: 18
verdict: b
warnings: ['3 benchmarks are pooled, and the larger count for more. Choose one with --benchmark, or part them with `report --by benchmark`.']
