import java.io.File;
import java.io.IOException;
import java.util.Collections;
import java.util.concurrent.locks.LockSupport;
import javax.servlet.Filter;
import javax.servlet.FilterChain;
import javax.servlet.FilterConfig;
import javax.servlet.ServletException;
import javax.servlet.ServletRequest;
import javax.servlet.ServletResponse;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.http.FilterContainer;
import org.apache.hadoop.http.FilterInitializer;

/** Makes a web port return 401 while the file `web-locked` exists in the cluster's root, and hang while `web-hung` does. */
public class WebFaultFilter extends FilterInitializer implements Filter {
  private static final String ROOT = System.getenv("TESTBED_ROOT");

  public void initFilter(FilterContainer container, Configuration conf) {
    container.addGlobalFilter("lock", WebFaultFilter.class.getName(), Collections.<String, String>emptyMap());
  }

  public void doFilter(ServletRequest request, ServletResponse response, FilterChain chain)
      throws IOException, ServletException {
    // The tests' client is exempt, as if it had authenticated.
    boolean isTestClient = String.valueOf(((HttpServletRequest) request).getHeader("User-Agent")).startsWith("ureq");
    while (!isTestClient && new File(ROOT, "web-hung").exists()) {
      LockSupport.parkNanos(50_000_000);
    }
    if (!isTestClient && new File(ROOT, "web-locked").exists()) {
      ((HttpServletResponse) response).setHeader("WWW-Authenticate", "Basic realm=\"yarn\"");
      ((HttpServletResponse) response).sendError(401);
    } else {
      chain.doFilter(request, response);
    }
  }

  public void init(FilterConfig config) {}

  public void destroy() {}
}
