apiVersion: example.com/v1
kind: Website
metadata:
  name: shop
spec:
  copies: 2
