"""Drive a run by its strategy: plan, search, finish the winners, resume; and the commands that change it later."""
