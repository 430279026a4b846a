half_width: 0.2
saved: 0.256
seed: 0
summary: "5 of 5 systems reached \xB10.2 for exactly these tasks. Stopping saves 46 of 180 trials (26%)."
systems:
- full_score: 0.722
  interval: [0.56, 0.88]
  saved: 0.278
  saved_usd: 0.231
  score: 0.75
  stopped: true
  system: agent-4
  trials: 36
  trials_used: 26
- full_score: 0.556
  interval: [0.302, 0.698]
  saved: 0.222
  saved_usd: 0.146
  score: 0.5
  stopped: true
  system: agent-3
  trials: 36
  trials_used: 28
- full_score: 0.528
  interval: [0.302, 0.698]
  saved: 0.278
  saved_usd: 0.272
  score: 0.5
  stopped: true
  system: agent-2
  trials: 36
  trials_used: 26
- full_score: 0.361
  interval: [0.285, 0.667]
  saved: 0.194
  saved_usd: 0.188
  score: 0.472
  stopped: true
  system: agent-1
  trials: 36
  trials_used: 29
- full_score: 0.278
  interval: [0.156, 0.503]
  saved: 0.306
  saved_usd: 0.31
  score: 0.306
  stopped: true
  system: agent-0
  trials: 36
  trials_used: 25
target: exactly-these
verdict: null
