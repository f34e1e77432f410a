# ShinkaEvolve's settings, for `python optimisers/evolve.py shinka`. That supplies the models,
# the first program, the task and the API.

# Evals take turns on the host.
max_evaluation_jobs: 1
max_proposal_jobs: 1

evo:
  language: rust
  # Your own advice to the model, which follows the task and the API.
  task_sys_msg: ""
  # By default, tailbench's feedback is left out of prompts.
  use_text_feedback: true
  # Each of these sends programs to another model. By default, embeddings go to OpenAI.
  embedding_model: null
  novelty_llm_models: null
  meta_llm_models: null
  evolve_prompts: false

db:
  num_islands: 2

job:
  # A year. This clock counts waits for the host and retries. With none, ShinkaEvolve kills a job
  # that takes five times as long as the recent ones, plus a minute. tailbench limits each eval itself.
  time: "8760:00:00"
  extra_cmd_args:
    eval_class: small
