# Two teams share 32 H100s. See docs/teams.md.
teams:
  - name: vision
    namespaces: [vision-dev, vision-prod]
    gpus:
      - {models: [H100], guaranteed: 16, max: 24}
  - name: speech
    namespaces: [speech]
    gpus:
      - {models: [H100], guaranteed: 16}
