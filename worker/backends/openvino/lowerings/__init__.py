"""Each module spells the ops of the module of its name in OpenVINO's op set."""
