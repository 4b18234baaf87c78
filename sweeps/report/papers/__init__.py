"""Pages that set a published paper's figures beside ours. A spec names one as its `paper`."""
