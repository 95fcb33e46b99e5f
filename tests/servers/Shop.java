import java.math.BigDecimal;
import javax.jws.WebParam;
import javax.jws.WebService;
import javax.jws.soap.SOAPBinding;
import javax.xml.ws.Endpoint;

/** An rpc/literal service on JAX-WS, which publishes its own WSDL. */
@WebService(targetNamespace = "urn:shop")
@SOAPBinding(style = SOAPBinding.Style.RPC)
public class Shop {
    public static class Line {
        public String name;
        public BigDecimal price;
    }

    public Line twice(@WebParam(name = "line") Line line) {
        line.price = line.price.add(line.price);
        return line;
    }

    public static void main(String[] arguments) {
        Endpoint.publish("http://127.0.0.1:" + arguments[0] + "/shop", new Shop());
    }
}
