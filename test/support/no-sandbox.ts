// Unit tests pass where there is no bubblewrap, and run only their own code. The real ones cover the sandbox.
process.env.KEYWARD_SANDBOX = "off";
