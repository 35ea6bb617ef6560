apiVersion: v2
name: harbour
version: 1.0.0
kubeVersion: ">= 1.30.0-0"
