# Terminus 2 with and without memory, on the same tasks. Needs `memagent[harbor]`, Docker and ANTHROPIC_API_KEY.
#   harbor run --config examples/harnesses/harbor_job.yaml --path FOLDER_OF_TASKS
agents:
  - name: terminus-2
    model_name: anthropic/claude-sonnet-4-6
  - import_path: memagent.adapters.harbor:MemoryTerminus2
    model_name: anthropic/claude-sonnet-4-6
    kwargs:
      memagent:
        model: anthropic:claude-opus-4-6
        preset: paper
