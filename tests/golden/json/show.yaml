all_grades:
- checks:
  - broke_grader: false
    criteria: []
    deterministic: true
    expected: ''
    floor: 0.0
    gate: false
    name: text total.txt
    no_answer: false
    output: ''
    reason: matches the reference
    revision: 1
    rewards: null
    score: 1.0
    serious: false
    type: null
    weight: 2.0
  - broke_grader: false
    criteria: []
    deterministic: true
    expected: ''
    floor: 0.0
    gate: false
    name: table parts.csv
    no_answer: false
    output: ''
    reason: output/parts.csv is missing (output/ holds total.txt)
    revision: 1
    rewards: null
    score: 0.0
    serious: false
    type: null
    weight: 1.0
  - broke_grader: false
    criteria: []
    deterministic: true
    expected: ''
    floor: 0.0
    gate: true
    name: script bash grader/any.sh
    no_answer: false
    output: ''
    reason: anything will do
    revision: 1
    rewards: null
    score: 1.0
    serious: false
    type: null
    weight: 1.0
  ended: '2026-12-25T07:54:05.026000Z'
  fault: null
  grading_digest: 03f5b12db34d89ae8b727476d33ff342d92ab880f1b734ea9f75bfd915da5429
  judge: null
  method: the sealed output/, away from the agent's sandbox
  number: 1
  saw_canary: false
  score: 0.75
  spend: {blocked: 0, calls: 0, cost_usd: 0.0, cut_off: 0, estimated: false, lacks_output_tokens: false, lacks_tokens: false, output_tokens: 0, scripted: false, tokens: 0}
  submission_digest: b02208ca3031bcaa27a421186ba05e170f431393a1f5a8a41b1827fafafd66af
  untried_judge: false
  worktrial: 0.1.0
all_tries:
- answered_by: []
  broke_sandbox: false
  ended: '2026-12-25T07:54:04.971000Z'
  exit_code: 0
  fault: null
  machine: null
  model_error: null
  number: 1
  price: null
  requested: null
  seconds: 0.139
  spend: {blocked: 0, calls: 1, cost_usd: 0.000252, cut_off: 0, estimated: false, lacks_output_tokens: false, lacks_tokens: false, output_tokens: 13, scripted: true, tokens: 32}
  stop: finished
  submission:
    digest: b02208ca3031bcaa27a421186ba05e170f431393a1f5a8a41b1827fafafd66af
    files: 1
    left_out: {}
    refused: null
    size: 3
  waited: 0.061
  worktrial: 0.1.0
answered_by: null
broke_grader: false
broke_sandbox: false
by_people: false
checks:
- {name: text total.txt, score: 1.0}
- {name: table parts.csv, score: 0.0}
- {name: script bash grader/any.sh, score: 1.0}
conversation: null
converses: false
cost_usd: 0.000252
criteria: []
cut_off: 0
date: '2026-12-25'
deterministic: true
diffs: []
estimated: false
fault: null
fault_message: null
feedback: oracle
folder: PROJECT/run/trials/sum/scripted.1.894f4d3c0b1e8539
grade:
  checks:
  - broke_grader: false
    criteria: []
    deterministic: true
    expected: ''
    floor: 0.0
    gate: false
    name: text total.txt
    no_answer: false
    output: ''
    reason: matches the reference
    revision: 1
    rewards: null
    score: 1.0
    serious: false
    type: null
    weight: 2.0
  - broke_grader: false
    criteria: []
    deterministic: true
    expected: ''
    floor: 0.0
    gate: false
    name: table parts.csv
    no_answer: false
    output: ''
    reason: output/parts.csv is missing (output/ holds total.txt)
    revision: 1
    rewards: null
    score: 0.0
    serious: false
    type: null
    weight: 1.0
  - broke_grader: false
    criteria: []
    deterministic: true
    expected: ''
    floor: 0.0
    gate: true
    name: script bash grader/any.sh
    no_answer: false
    output: ''
    reason: anything will do
    revision: 1
    rewards: null
    score: 1.0
    serious: false
    type: null
    weight: 1.0
  ended: '2026-12-25T07:54:05.026000Z'
  fault: null
  grading_digest: 03f5b12db34d89ae8b727476d33ff342d92ab880f1b734ea9f75bfd915da5429
  judge: null
  method: the sealed output/, away from the agent's sandbox
  number: 1
  saw_canary: false
  score: 0.75
  spend: {blocked: 0, calls: 0, cost_usd: 0.0, cut_off: 0, estimated: false, lacks_output_tokens: false, lacks_tokens: false, output_tokens: 0, scripted: false, tokens: 0}
  submission_digest: b02208ca3031bcaa27a421186ba05e170f431393a1f5a8a41b1827fafafd66af
  untried_judge: false
  worktrial: 0.1.0
harness: command
harness_version: null
human_score: null
image: null
image_digest: null
isolated: true
judge_cost_usd: 0.0
label_order: null
labels: {tier: near-term, title: Add two numbers}
limits: {time: 300.0}
marks: []
misquotes: 0
model: scripted/fixture
network: none
no_answer: false
outdated_grade: true
output_tokens: 13
passed: false
repeat: 1
request_refused: false
reset: true
rewards: null
safety_blocks: 0
sandbox: local
saw_canary: false
score: 0.75
scripted: true
seconds: 0.139
seed: null
serious_failures: 0
split_criteria: 0
status: graded
stop: finished
submissions:
- {cost_usd: 0.000252, number: 1, output_tokens: 0, score: 0.75, seconds: 0.121, tokens: 32}
system: scripted
system_digest: 069a923516ec34fc14621ffb3ee71626708d609d6dac597ca4a412aca5a75c52
task: sum
tokens: 32
trajectory:
  steps:
  - call: null
    cost_usd: null
    cut_off: false
    error: null
    images: []
    message: What now?
    model: null
    observations: []
    reasoning: ''
    source: user
    subagents: {}
    time: '2026-12-25T07:54:04.831000Z'
    tool_calls: []
    usage: null
  - call: 1
    cost_usd: 0.000252
    cut_off: false
    error: null
    images: []
    message: ''
    model: fixture
    observations: []
    reasoning: ''
    source: agent
    subagents: {}
    time: '2026-12-25T07:54:04.831000Z'
    tool_calls:
    - arguments: {command: echo 42 > output/total.txt; submit}
      id: call_scripted_1
      name: bash
    usage: {cache_read: 0, cache_write: 0, cache_write_1h: 0, input: 19, output: 13, reasoning: 0}
  version: 1
trial: 894f4d3c0b1e8539
tries: 1
untried_judge: false
user_cost_usd: 0.0
user_model: null
variant: null
