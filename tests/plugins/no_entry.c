/* A shared object that is no plugin. */
int not_a_plugin(void) { return 0; }
