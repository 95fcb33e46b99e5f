"""Gets a call to one of its targets inside its budget. Only reads are ever sent twice.

`plan` orders the targets, `leg` tries one target's endpoints, and `attempt` makes one try.
"""
