doubling_days: 182.0
doubling_days_interval: [13.4, 533.0]
systems:
- in_trend: true
  longest_minutes: 256.0
  missing: 0
  p50_minutes: 132.0
  p50_minutes_interval: [29.1, 1040000000.0]
  p80_minutes: 10.6
  p80_minutes_interval: [0.00188, 59.3]
  release_date: '2024-01-01'
  shortest_minutes: 1.0
  system: agent-4
  tasks: 18
  trials: 36
- in_trend: true
  longest_minutes: 256.0
  missing: 0
  p50_minutes: 28.3
  p50_minutes_interval: [0.819, null]
  p80_minutes: 1.32
  p80_minutes_interval: [null, 10.6]
  release_date: '2023-01-01'
  shortest_minutes: 1.0
  system: agent-3
  tasks: 18
  trials: 36
- in_trend: true
  longest_minutes: 256.0
  missing: 0
  p50_minutes: 20.5
  p50_minutes_interval: [1.46, 1290.0]
  p80_minutes: 1.63
  p80_minutes_interval: [0.0, 10.1]
  release_date: '2022-01-01'
  shortest_minutes: 1.0
  system: agent-2
  tasks: 18
  trials: 36
- in_trend: true
  longest_minutes: 256.0
  missing: 0
  p50_minutes: 0.435
  p50_minutes_interval: [null, 6.64]
  p80_minutes: 0.00309
  p80_minutes_interval: [null, 0.599]
  release_date: '2020-01-01'
  shortest_minutes: 1.0
  system: agent-0
  tasks: 18
  trials: 36
- in_trend: false
  longest_minutes: 256.0
  missing: 0
  p50_minutes: null
  p50_minutes_interval: [null, null]
  p80_minutes: null
  p80_minutes_interval: [null, 0.17]
  release_date: '2021-01-01'
  shortest_minutes: 1.0
  system: agent-1
  tasks: 18
  trials: 36
warnings: ['Extrapolated, as the 50% horizon is outside the tasks'' lengths: agent-0.', 'No horizon, as longer tasks did not fail more often: agent-1.']
