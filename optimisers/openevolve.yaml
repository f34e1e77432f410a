# OpenEvolve's settings, for `python optimisers/evolve.py openevolve`. That supplies the models,
# the first program, the task and the API.
language: rust
file_suffix: .rs
# A longer program is dropped unmeasured. The default is 10,000 characters.
max_code_length: 200000
# A stopped run resumes from its last checkpoint.
checkpoint_interval: 1

llm:
  max_tokens: 16384
  timeout: 600

prompt:
  # Your own advice to the model, which follows the task and the API.
  system_message: ""
  # These carry tailbench's feedback.
  include_artifacts: true
  # The default is 500, which has every prompt ask for a shorter program.
  suggest_simplification_after_chars: 50000

database:
  # An eval takes minutes, so a run has too few programs for the default five islands.
  num_islands: 2
  # By default, only the first 100 programs keep their feedback in prompts.
  max_snapshot_artifacts: null
  # The trace below has them once, where every checkpoint would have them again.
  log_prompts: false
  # Setting this sends programs to an embedding service.
  embedding_model: null

evaluator:
  # Evals take turns on the host.
  parallel_evaluations: 1
  # A year. This clock counts waits for the host and retries, and blames the program when it
  # runs out. tailbench limits each eval itself.
  timeout: 31536000
  # The quick class screens, and the default class measures what gains over 1% there.
  cascade_evaluation: true
  cascade_thresholds: [1.01]
  use_llm_feedback: false

# Every program with its prompt and score, in evolution_trace.jsonl. The database drops those that lose.
evolution_trace:
  enabled: true
  include_code: true
  include_prompts: true
  buffer_size: 1
