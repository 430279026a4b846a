anchors: {}
benchmarks:
- {benchmark: b1, difficulty: 105.0, slope: 0.043, systems: 5}
- {benchmark: b0, difficulty: 101.0, slope: 0.0486, systems: 5}
- {benchmark: b2, difficulty: 95.8, slope: 0.0289, systems: 5}
reference_benchmark: b0
systems:
- benchmarks: 3
  index: 122.0
  index_interval: [114.0, 130.0]
  release_date: '2024-01-01'
  system: agent-4
- benchmarks: 3
  index: 108.0
  index_interval: [96.2, 119.0]
  release_date: '2023-01-01'
  system: agent-3
- benchmarks: 3
  index: 103.0
  index_interval: [91.4, 115.0]
  release_date: '2022-01-01'
  system: agent-2
- benchmarks: 3
  index: 88.6
  index_interval: [77.5, 99.7]
  release_date: '2021-01-01'
  system: agent-1
- benchmarks: 3
  index: 78.9
  index_interval: [70.3, 87.5]
  release_date: '2020-01-01'
  system: agent-0
typical_error: 0.0656
warnings: ['On fewer than 4 benchmarks, so a knack for one can pass for capability: agent-0, agent-1, agent-2, agent-3, agent-4.']
