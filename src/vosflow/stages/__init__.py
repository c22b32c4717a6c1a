"""One typed function for each rule: it reads the upstream shards, and writes its own."""
