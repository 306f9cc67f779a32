// By default a build asks the registry for upgrades.
export default { output: "standalone", experimental: { agentUpgrade: false } };
