"""mini-swe-agent with memory. Needs `memagent[mini-swe-agent]`. It runs the model's commands unasked.

Set OPENAI_API_KEY, and OPENAI_BASE_URL and OPENAI_MODEL for another server or model.
"""

import os
import tempfile

from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel

from memagent.adapters.mini_swe_agent import MemoryModel

model = MemoryModel(LitellmModel(model_name=f"openai/{os.environ.get('OPENAI_MODEL', 'gpt-5.4-mini')}"))
with tempfile.TemporaryDirectory() as folder:
    agent = DefaultAgent(
        model,
        LocalEnvironment(cwd=folder),
        system_template="Work with bash. When done, run `echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT` alone.",
        instance_template="{{task}}",
        step_limit=10,
    )
    print(agent.run("Write the first ten primes to primes.txt. Never use Python.")["exit_status"])
