"""What every component uses to talk to the API: REST, informers, queues, election and Events."""
