outcome: passed
passed: true
require: null
systems:
- absent_tasks: []
  baseline_missing: 0
  baseline_system: scripted
  baseline_trials: 1
  changed_tasks: []
  confidence: 0.9
  difference: -0.25
  interval: [-1.0, 1.0]
  measures:
  - baseline: 1.0
    baseline_unknown: 0
    corrected: false
    current: 0.75
    difference: -0.25
    interval: [-1.0, 1.0]
    margin: 0.05
    measure: score
    more_repeats: null
    more_repeats_of_both: 2
    outcome: passed
    unknown: 0
    verdict: undecided
  missing: 0
  more_repeats: null
  new_tasks: []
  outcome: passed
  regressed_tasks: [sum]
  regressions:
  - baseline_score: 1.0
    baseline_trial: {command: worktrial show before.csv sum/scripted/1, folder: null, score: 1.0, trial: null}
    baseline_trials: 1
    p_value: 0.5
    score: 0.75
    task: sum
    trial: {command: worktrial show run 894f4d3c, folder: run/trials/sum/scripted.1.894f4d3c0b1e8539, score: 0.75, trial: 894f4d3c0b1e8539}
    trials: 1
  summary: 'It is undecided whether scripted got worse on this task. Its score fell by 25.0 points (90%: -100.0 to +100.0), which leaves room for a fall of more than 5 points. More repeats of the system alone are unlikely to settle it, as the baseline has too few. If results stay as they seem, about 2 more repeats on both sides would, or more tasks.'
  system: scripted
  tasks: 1
  trials: 1
  unstable_tasks: []
  verdict: undecided
unpaired_baseline_systems: []
unpaired_systems: [oracle]
verdict: undecided
warnings: ['With a single trial on a side, a task that regressed cannot be told from one that is unstable. Three repeats on each side can tell.', 'Not gated, as the baseline lacks them: oracle.']
