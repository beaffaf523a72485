"""How much of a GPU's speed do jobs on photos and videos get?"""
